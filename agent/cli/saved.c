#include "cli/saved.h"

#include <errno.h>

#include "daemon/state.h"

enum {
        FILE_MAX = 1024 * 1024,
};

int saved_peek(Saved *ret) {
        _cleanup_free_ char *path = root_path(STATE_FILE), *text = NULL;
        size_t size = 0;

        *ret = (Saved){ 0 };
        int r = file_read(path, FILE_MAX, &text, &size);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        _cleanup_json_ cJSON *json = json_parse(text, size);
        return state_decode(json, &(Moment){ .boot_id = "" }, ret);
}
