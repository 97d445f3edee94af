/* DynamoDB's replies, the items in them, and the sealed tickets in those.
 *
 * Dictionary: aws/dynamodb*.c store/items.c store/backup-news.c cli/inspect/fleet-[br]*.c */

#define OPENSSL_SUPPRESS_DEPRECATED /* RAND_set_rand_method() */

#include <errno.h>
#include <openssl/asn1.h>
#include <openssl/err.h>
#include <openssl/rand.h>

#include "aws/dynamodb-scan.h"
#include "aws/dynamodb.h"
#include "aws/valid.h"
#include "base/encoding.h"
#include "base/strv.h"
#include "base/utf8.h"
#include "cli/inspect/fleet.h"
#include "fuzz.h"
#include "store/items.h"

#define CLUSTER "prod"
#define NONCE "n1"
#define SECRET "What the leader sealed."

enum {
        DER_MAX = 8192,
};

/* Only then must an item be written back as it was read. DynamoDB sends nothing else, and takes nothing else. */
static bool is_utf8(const cJSON *item) {
        _cleanup_free_ char *text = json_format(item), *valid = text_valid(text, strlen(text));

        return streq(text, valid);
}

static void check_lease(const Result *r) {
        Lease lease, again;

        if (!r->data || lease_decode(r->data, CLUSTER, &lease) < 0) {
                input_refused();
                return;
        }

        _cleanup_json_ cJSON *item = json_reread(lease_encode(&lease, CLUSTER, lease.revision));
        CHECK_TEXT(lease.holder);
        CHECK(!isempty(lease.revision) && lease.expiry >= 0 && lease.expiry <= USEC_NEVER);
        if (is_utf8(r->data))
                CHECK(lease_decode(item, CLUSTER, &again) == 0 && streq(again.holder, lease.holder) &&
                      again.expiry == lease.expiry);
}

static void check_roster(const Result *r) {
        Roster roster, again;

        if (!r->data || roster_decode(r->data, CLUSTER, &roster) < 0) {
                input_refused();
                return;
        }

        CHECK(!isempty(roster.revision) && roster.n_entries <= ROSTER_MAX);
        FOREACH(entry, roster.entries, roster.n_entries) {
                CHECK_TEXT(entry->group);
                CHECK_TEXT(entry->disk_id);
                CHECK(instance_id_is_valid(entry->instance) && address_is_valid(entry->address));
                CHECK(roster_find(&roster, entry->instance) == entry);
        }

        _cleanup_json_ cJSON *item = json_reread(roster_encode(&roster, CLUSTER, roster.revision));
        if (is_utf8(r->data))
                CHECK(roster_decode(item, CLUSTER, &again) == 0 && bytes_equal(&roster, &again, sizeof roster));
}

static void check_standstill(const Result *r) {
        Standstill item, again;

        if (!r->data || standstill_decode(r->data, CLUSTER, &item) < 0) {
                input_refused();
                return;
        }

        _cleanup_json_ cJSON *json = json_reread(standstill_encode(&item, CLUSTER, item.revision));
        if (is_utf8(r->data))
                CHECK(standstill_decode(json, CLUSTER, &again) == 0 && again.kind == item.kind &&
                      again.n_pledges == item.n_pledges && streq(again.survivor, item.survivor));
        CHECK(item.n_pledges <= ROSTER_MAX);
        FOREACH(pledge, item.pledges, item.n_pledges)
                CHECK(instance_id_is_valid(pledge->instance) &&
                      head_next_floor(&(Head){ 0 }, pledge->revision) > pledge->revision);
}

/* Every node may write this item, and the others compute with it. */
static void check_permits(const Result *r) {
        _cleanup_free_ Permits *item = new0(Permits), *again = new0(Permits);
        char text[REASON_SIZE];

        if (!r->data || permits_decode(r->data, CLUSTER, item) < 0) {
                input_refused();
                return;
        }

        FOREACH(entry, item->entries, item->n_entries) {
                CHECK_TEXT(entry->group);
                CHECK(instance_id_is_valid(entry->instance) && permits_find(item, entry->instance) == entry);
        }
        FOREACH(group, item->groups, item->n_groups)
                CHECK(permits_find_group(item, group->name) == group);
        for (PermitAlarm alarm = 0; alarm < N_PERMIT_ALARMS; alarm++)
                if (permits_describe_alarm(item, alarm, item->audited_at, text))
                        CHECK_TEXT(text);

        _cleanup_json_ cJSON *json = json_reread(permits_encode(item, CLUSTER, item->revision));
        if (is_utf8(r->data))
                CHECK(permits_decode(json, CLUSTER, again) == 0 && permits_equal(item, again));
}

static void lease(void) {
        _cleanup_json_ cJSON *item = lease_encode(&(Lease){ 0 }, CLUSTER, "r2");

        dynamodb_put(outside_aws(), CLUSTER, item, "r1", expect(NULL));
        dynamodb_get(outside_aws(), CLUSTER, "lease", expect(check_lease));
}

static void roster(void) {
        dynamodb_get(outside_aws(), CLUSTER, "roster", expect(check_roster));
}

static void standstill(void) {
        dynamodb_get(outside_aws(), CLUSTER, "standstill", expect(check_standstill));
}

static void permits(void) {
        dynamodb_get(outside_aws(), CLUSTER, "permits", expect(check_permits));
}

static void scan(void) {
        dynamodb_scan(outside_aws(), CLUSTER, STRV_MAKE("id"), expect(NULL));
}

/* The same keys in every run, so that a finding can be repeated. */
static int bytes_draw(unsigned char *bytes, int size) {
        for (int i = 0; i < size; i++)
                bytes[i] = (unsigned char) (i + 1);
        return 1;
}

static const SealKey *joiner_key(void) {
        static const RAND_METHOD not_random = { .bytes = bytes_draw };
        static SealKey *key;

        if (!key)
                CHECK(RAND_set_rand_method(&not_random) && (key = seal_key_new()));
        return key;
}

static void check_answer_again(const Answer *answer, const Invitation *invitation) {
        _cleanup_free_ JoinRequest *request = new0(JoinRequest);
        _cleanup_json_ cJSON *item = NULL;
        Invitation invited = { 0 };
        Answer again;

        TEXT_SET(request->nonce, NONCE);
        TEXT_SET(request->public_key, seal_key_public(joiner_key()));
        CHECK(answer_encode(request, answer, invitation, &item) == 0);
        item = json_reread(item);
        CHECK(answer_decode(item, NONCE, joiner_key(), &again, &invited) == 0);
        CHECK(again.kind == answer->kind && again.first_join == answer->first_join);
        CHECK(streq(again.generation, answer->generation));

        /* What is not UTF-8 is written as escapes. */
        _cleanup_free_ char *reason = text_valid(answer->reason, strlen(answer->reason));
        CHECK(streq(again.reason, answer->reason) || !streq(reason, answer->reason));
        CHECK(bytes_equal(&invited, invitation, sizeof invited));
}

/* The item as it is, or with a second part sealed into it as its ticket: anyone who can read the queue can seal one. */
static void answer(void) {
        const char *text = text_take();
        const Part *plain = part_take();
        _cleanup_json_ cJSON *item = json_parse(text, strlen(text));
        _cleanup_free_ char *sealed = NULL;
        Invitation invitation = { 0 };
        Answer answer;

        if (plain && cJSON_IsObject(item) && seal(seal_key_public(joiner_key()), plain->body, &sealed) == 0)
                item_add_string(item, "ticket", sealed);
        if (answer_decode(item, NONCE, joiner_key(), &answer, &invitation) < 0 || answer.kind == ANSWER_NONE)
                return;

        input_accepted();
        CHECK_TEXT(answer.reason);
        CHECK_TEXT(answer.generation);
        CHECK_TEXT(invitation.token);
        CHECK_TEXT(invitation.check);
        CHECK(answer.kind != ANSWER_TICKET || (sealed && address_is_valid(answer.issuer)));
        CHECK(streq(answer.issuer, invitation.address));
        check_answer_again(&answer, &invitation);
}

typedef struct Der {
        unsigned char bytes[DER_MAX];
        size_t size;
} Der;

/* Copies DER, with the content of its `*nth` primitive value replaced and the lengths round that put right. */
static void der_edit(const unsigned char *in, long size, long *nth, const Der *content, Der *out) {
        for (const unsigned char *end = in + size; in < end;) {
                _cleanup_free_ Der *inner = new0(Der);
                int tag, class;
                long length;
                int constructed = ASN1_get_object(&in, &length, &tag, &class, end - in);

                CHECK(constructed == 0 || constructed == V_ASN1_CONSTRUCTED);
                if (constructed)
                        der_edit(in, length, nth, content, inner);
                else if ((*nth)-- == 0)
                        *inner = *content;
                else
                        memcpy(inner->bytes, in, inner->size = (size_t) length);
                in += length;

                unsigned char *p = out->bytes + out->size;
                ASN1_put_object(&p, constructed != 0, (int) inner->size, tag, class);
                out->size = (size_t) ((unsigned char *) mempcpy(p, inner->bytes, inner->size) - out->bytes);
        }
}

/* Each part changes one value: its label says which, and its body is the new content in hexadecimal. With a label
 * that begins with "@", the body is written over the bytes at that offset, which ends the changes. */
static char *der_tamper(const char *base64) {
        _cleanup_free_ Der *der = new0(Der), *content = new0(Der);
        _cleanup_free_ char *bytes = NULL;

        CHECK(base64_decode(base64, &bytes, &der->size) == 0);
        memcpy(der->bytes, bytes, der->size);

        for (const Part *part; der->size < DER_MAX / 2 && (part = part_take());) {
                _cleanup_free_ Der *old = xmemdup(der, sizeof(Der));
                long place = (uint16_t) strtoul(part->label + (part->label[0] == '@'), NULL, 10);

                content->size = MIN(part->size / 2, DER_MAX / 4);
                for (size_t i = 0; i < content->size; i++)
                        content->bytes[i] =
                                (uint8_t) strtoul((char[]){ part->body[2 * i], part->body[2 * i + 1], 0 }, NULL, 16);
                if (part->label[0] == '@') {
                        memcpy(der->bytes + MIN((size_t) place, der->size), content->bytes, content->size);
                        break;
                }
                der->size = 0;
                der_edit(old->bytes, (long) old->size, &place, content, der);
        }
        return base64_encode(der->bytes, der->size);
}

/* CMS does not protect its version numbers and the like, but no change may yield another text. */
static void envelope(void) {
        static char *sealed;
        _cleanup_free_ char *plain = NULL;

        if (!sealed)
                CHECK(seal(seal_key_public(joiner_key()), SECRET, &sealed) == 0);

        _cleanup_free_ char *changed = der_tamper(sealed);
        int r = unseal(joiner_key(), changed, &plain);

        input_accepted();
        CHECK(r == 0 ? streq(plain, SECRET) : r == -EBADMSG && !streq(changed, sealed));
        CHECK(ERR_peek_error() == 0);
}

/* The key in a join request. */
static void public_key(void) {
        _cleanup_free_ char *changed = der_tamper(seal_key_public(joiner_key())), *sealed = NULL;
        int r = seal(changed, SECRET, &sealed);

        input_accepted();
        CHECK(r == 0 || (r == -EBADMSG && !streq(changed, seal_key_public(joiner_key()))));
        CHECK(ERR_peek_error() == 0);
}

/* Any node can write anything to its item, and `muster fleet` puts that on a terminal. */
static void check_printable(const cJSON *json) {
        const cJSON *child;

        for (const char *c = cJSON_GetStringValue(json); c && *c; c++)
                CHECK((unsigned char) *c >= ' ');
        cJSON_ArrayForEach(child, json)
                check_printable(child);
}

static void check_records(const Result *r) {
        static const Config config = { .settings.mode = COORDINATION_TABLE };
        _cleanup_free_ Census *census = new0(Census);
        _cleanup_json_ cJSON *report = cJSON_CreateObject(), *records = cJSON_Duplicate(r->data, true);

        census->config = &config;
        census->aws = outside_aws();
        census->records = records;
        census->asked.records.answered = true;
        census->roster.entries[census->roster.n_entries++] = (Entry){ FUZZ_INSTANCE, .address = "10.0.0.1" };

        fleet_rows_add(census, report);
        fleet_backup_add(census, report);
        check_printable(report);
        cJSON_AddStringToObject(report, "cluster", CLUSTER);
        cJSON_AddArrayToObject(report, "not_filled");
        fleet_print(report);

        cJSON *row = fleet_row_find(census, FUZZ_INSTANCE);
        CHECK(row);
        cJSON_AddItemToObject(report, "instance", row);
        fleet_print_instance(report);
}

static void records(void) {
        dynamodb_scan(outside_aws(), CLUSTER, STRV_MAKE("id"), expect(check_records));
}

static const Operation operations[] = {
        { "lease", lease },
        { "roster", roster },
        { "standstill", standstill },
        { "permits", permits },
        { "scan", scan },
        { "answer", answer },
        { "envelope", envelope },
        { "public-key", public_key },
        { "records", records },
        { 0 },
};
TARGET(operations)
