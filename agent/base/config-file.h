#pragma once

/* The syntax of one configuration file. */

#include "core/basic.h"

/* A section's heading, a setting, or a line that is neither. */
typedef struct ConfigLine {
        const char *path;
        unsigned number;
        const char *section; /* of a heading */
        const char *key, *value;
        const char *problem;
        bool follows_open_list; /* the last value ended as if this line were to continue it */
} ConfigLine;

/* Returns an errno if the file cannot be read, and -EILSEQ if it is not text. */
int config_file_read(const char *path, void (*callback)(void *userdata, const ConfigLine *line), void *userdata);
