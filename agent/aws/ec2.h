#pragma once

#include "aws/query.h"

/* .instances. One that EC2 does not know is absent. */
void ec2_describe_ids(Aws *aws, const InstanceId *ids, size_t n, Done done);

/* .text. Under a custom DHCP domain it differs from the host name, and from what IMDS says. */
void ec2_private_dns_name(Aws *aws, const char *instance, Done done);

/* .instances: those not terminated that have one of the tag `keys` (up to a NULL), and are in one of `groups` or,
 * unless `cluster` is NULL, are tagged muster:cluster=<cluster>. */
void ec2_describe_tagged(Aws *aws, const char *const *keys, const Name *groups, size_t n_groups, const char *cluster,
                         Done done);

/* .instances: those that have any tag, with only `enrolled` and `has_group_tag` set. It needs only DescribeTags. */
void ec2_describe_tags(Aws *aws, const char *group, const InstanceId *ids, size_t n, Done done);

/* An instance that EC2 does not know, as happens just after its launch, is -ENOENT to the first and success to the
 * second. */
void ec2_tag(Aws *aws, const char *instance, const char *key, const char *value, Done done);
void ec2_untag(Aws *aws, const char *instance, const char *key, Done done);

int ec2_decode_tags(const Xml *page, Findings *found); /* subject: the group */
int ec2_decode_instances(const Xml *page, Findings *found);
