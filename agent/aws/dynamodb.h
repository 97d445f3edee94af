#pragma once

/* Items of a table whose hash key is the string `id`, in DynamoDB's own JSON. */

#include "aws/client.h"

/* A consistent read. .data is the item's cJSON, or NULL if there is none. */
void dynamodb_get(Aws *aws, const char *table, const char *id, Done done);

/* Writes `item`, which holds its own id, if the stored one's `revision` is as expected; an empty one means that
 * there must be no item. Otherwise -EAGAIN, which may follow our own write whose reply was lost: read again. */
void dynamodb_put(Aws *aws, const char *table, const cJSON *item, const char *expected_revision, Done done);

/* Sets the attributes of `set` and removes those named in `remove`, creating the item if need be. Either may be NULL.
 */
void dynamodb_update(Aws *aws, const char *table, const char *id, const cJSON *set, const char *const *remove,
                     Done done);

void item_add_string(cJSON *item, const char *name, const char *value);
void item_add_number(cJSON *item, const char *name, int64_t value);
void item_add_bool(cJSON *item, const char *name, bool value);

/* An attribute that is missing or of another type yields NULL, `fallback` or false. */
const char *item_string(const cJSON *item, const char *name);
int64_t item_number(const cJSON *item, const char *name, int64_t fallback);
bool item_bool(const cJSON *item, const char *name);

/* GetItem's reply. The caller frees the item, which is NULL if there is none. */
int dynamodb_decode_item(const char *text, size_t size, cJSON **ret);
