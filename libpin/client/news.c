#include "libpin/client/news.h"

int pin_ask_for_news(struct pin_ask *ask)
{
    struct pin_reply news;
    pin_close(&ask->reply.connection);
    int result =
        pin_call_running(PIN_REQUEST("news", {"key", pin_json_text(ask->key)}), &news, NULL);
    if (result == 0 && news.body) {
        json_object_put(ask->reply.body);
        ask->reply.body = json_object_get(news.body);
        ask->reply.connection = news.connection;
        news.connection = -1;
        ask->shared = pin_get_bool(news.body, "shared", NULL);
        ask->gives_way = pin_get_bool(news.body, "gives_way", NULL);
        ask->reason = pin_get_text(news.body, "reason", NULL);
    }
    pin_reply_clear(&news);
    return ask->reply.connection < 0 ? -1 : 0;
}
