/* The child of an agent that turns stopped threads into stacks, with libdw. It reads a request:
 *
 *   {full, nested, processes: [{noun, number, pid, command, signal, problem, memory,
 *                               threads: [{id, note, registers}]}]}
 *
 * `memory` is a descriptor that it has inherited. With `nested`, a process may be a rank of another
 * launcher. It writes a newline once the threads may go on, and then {problem}, or:
 *
 *   {stacks: [{noun, number, pid, command, signal, problem, note, is_thread, frames, line,
 *              lacks_lines}]}
 */
#pragma once

#define UNWINDER_OPTION "--unwind-stacks"

void unwinder_run(void) __attribute__((noreturn));
