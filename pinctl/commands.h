/* pinctl's commands. Each gets the words after its name, ending with NULL, and returns the exit
 * status, having said on stderr what went wrong. */
#pragma once

int ctl_status(char **args);
int ctl_free(char **args);
int ctl_top(char **args);
int ctl_metrics(char **args);
int ctl_doctor(char **args);
int ctl_stacks(char **args);
int ctl_repin(char **args);
int ctl_run(char **args);
int ctl_cancel(char **args);
int ctl_wait(char **args);
int ctl_log(char **args);
int ctl_promote(char **args);
int ctl_history(char **args);
int ctl_usage_hours(char **args);
int ctl_drain(char **args);
int ctl_resume(char **args);
int ctl_reserve(char **args);
int ctl_enter(char **args);
int ctl_release(char **args);
int ctl_hook(char **args);
int ctl_shutdown(char **args);
