#pragma once

#include "aws/query.h"

/* .stack, from the tags that CloudFormation has Auto Scaling put on the instance. */
void cloudformation_find_stack(Aws *aws, const char *instance, Done done);

/* -EALREADY if the stack awaits no signal from this instance, and -ENOENT if it is gone. */
void cloudformation_signal(Aws *aws, const Stack *stack, const char *instance, bool success, Done done);

int cloudformation_decode_tags(const Xml *page, Findings *found);
