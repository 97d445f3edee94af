#include "aws/notification.h"

#include <string.h>

#include "aws/valid.h"

typedef struct Shape {
        const char *source; /* EventBridge's; NULL for what Auto Scaling sends by itself */
        const char *type;   /* Event, LifecycleTransition or detail-type; a final space stands for any ending */
        MessageKind kind;
} Shape;

static const Shape shapes[] = {
        { NULL, "autoscaling:TEST_NOTIFICATION", MESSAGE_TEST },
        { NULL, "autoscaling:EC2_INSTANCE_LAUNCHING", MESSAGE_LAUNCHING },
        { NULL, "autoscaling:EC2_INSTANCE_LAUNCH", MESSAGE_LAUNCHED },
        { NULL, "autoscaling:EC2_INSTANCE_LAUNCH_ERROR", MESSAGE_LAUNCH_ERROR },
        { NULL, "autoscaling:EC2_INSTANCE_TERMINATING", MESSAGE_TERMINATING },
        { NULL, "autoscaling:EC2_INSTANCE_TERMINATE", MESSAGE_TERMINATED },
        { NULL, "autoscaling:EC2_INSTANCE_TERMINATE_ERROR", MESSAGE_TERMINATE_ERROR },
        { "aws.autoscaling", "EC2 Instance-launch Lifecycle Action", MESSAGE_LAUNCHING },
        { "aws.autoscaling", "EC2 Instance Launch Successful", MESSAGE_LAUNCHED },
        { "aws.autoscaling", "EC2 Instance Launch Unsuccessful", MESSAGE_LAUNCH_ERROR },
        { "aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", MESSAGE_TERMINATING },
        { "aws.autoscaling", "EC2 Instance Terminate Successful", MESSAGE_TERMINATED },
        { "aws.autoscaling", "EC2 Instance Terminate Unsuccessful", MESSAGE_TERMINATE_ERROR },
        { "aws.autoscaling", "EC2 Auto Scaling Instance Refresh ", MESSAGE_GROUP_NEWS },
        { "aws.ec2", "EC2 Spot Instance Interruption Warning", MESSAGE_INSTANCE_NEWS },
        { "aws.ec2", "EC2 Instance Rebalance Recommendation", MESSAGE_INSTANCE_NEWS },
        { "aws.ec2", "EC2 Instance State-change Notification", MESSAGE_INSTANCE_NEWS },
        { "aws.health", "AWS Health Event", MESSAGE_INSTANCE_NEWS },
};

static MessageKind kind_of(const char *source, const char *type) {
        FOREACH(shape, shapes, ELEMENTSOF(shapes)) {
                const char *rest = startswith(type, shape->type);

                if (streq(source, shape->source) && rest && (*rest == '\0' || rest[-1] == ' '))
                        return shape->kind;
        }
        return MESSAGE_FOREIGN;
}

static void message_reject(Message *message, MessageKind kind, const char *why) {
        message->kind = kind;
        message->group[0] = message->instance[0] = '\0';
        TEXT_SET(message->detail, why);
}

static void decode_health(const cJSON *fields, Message *message) {
        const cJSON *entities = json_at(fields, "affectedEntities"), *entity;

        cJSON_ArrayForEach(entity, entities)
                if (streq(json_string(fields, "service"), "EC2") &&
                    instance_id_is_valid(json_string(entity, "entityValue"))) {
                        JSON_TEXT(message->instance, entity, "entityValue");
                        JSON_TEXT(message->detail, fields, "eventTypeCode");
                        return;
                }
        message_reject(message, MESSAGE_FOREIGN, "a Health event about no instance");
}

static void decode_instance_news(const cJSON *fields, const char *type, Message *message) {
        const char *state = json_string(fields, "state");

        if (!state)
                state = json_string(fields, "instance-action");
        TEXT_FORMAT(message->detail, "%s%s%s", type, state ? ": " : "", state ? state : "");
        JSON_TEXT(message->instance, fields, "instance-id");
        if (!instance_id_is_valid(message->instance))
                message_reject(message, MESSAGE_UNPARSABLE, "it names no valid instance");
}

static void decode_scaling(const cJSON *fields, const char *type, Message *message) {
        const char *instance = json_string(fields, "EC2InstanceId"), *cause = json_string(fields, "StatusMessage");
        bool is_error = message->kind == MESSAGE_LAUNCH_ERROR || message->kind == MESSAGE_TERMINATE_ERROR;
        bool needs_instance = !is_error && message->kind != MESSAGE_TEST && message->kind != MESSAGE_GROUP_NEWS;

        if (!JSON_TEXT(message->group, fields, "AutoScalingGroupName") || isempty(message->group))
                message_reject(message, MESSAGE_UNPARSABLE, "it names no valid group");
        else if ((needs_instance || !isempty(instance)) && !instance_id_is_valid(instance))
                message_reject(message, MESSAGE_UNPARSABLE, "it names no valid instance");
        else {
                TEXT_SET(message->instance, instance);
                if (is_error)
                        TEXT_SET(message->detail, isempty(cause) ? json_string(fields, "Cause") : cause);
                else if (message->kind == MESSAGE_GROUP_NEWS)
                        TEXT_SET(message->detail, type);
        }
}

static void decode_payload(const cJSON *payload, Message *message) {
        const char *source = NULL, *type = json_string(payload, "detail-type");
        const cJSON *fields = payload;

        if (type) {
                source = json_string(payload, "source");
                fields = json_at(payload, "detail");
        } else
                type = json_string(payload, json_at(payload, "Event") ? "Event" : "LifecycleTransition");

        message->kind = kind_of(source, type);
        if (!cJSON_IsObject(payload))
                message_reject(message, MESSAGE_UNPARSABLE, "it is not a JSON object");
        else if (message->kind == MESSAGE_FOREIGN)
                message_reject(message, MESSAGE_FOREIGN, "it is of no kind that muster knows");
        else if (streq(source, "aws.health"))
                decode_health(fields, message);
        else if (streq(source, "aws.ec2"))
                decode_instance_news(fields, type, message);
        else
                decode_scaling(fields, type, message);
}

void notification_decode(const cJSON *body, Message *message) {
        message->group[0] = message->instance[0] = message->detail[0] = '\0';

        if (streq(json_string(body, "Type"), "Notification")) {
                const char *text = json_string(body, "Message");
                _cleanup_json_ cJSON *payload = text ? json_parse(text, strlen(text)) : NULL;

                decode_payload(payload, message);
        } else
                decode_payload(body, message);
}
