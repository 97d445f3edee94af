#pragma once

/* EKS's description of a cluster, and the bearer token that its API server takes. */

#include "aws/client.h"

/* The server honours a token for 15 minutes. The rest is for clocks that differ. */
#define EKS_TOKEN_LIFETIME (14 * USEC_PER_MINUTE)

enum {
        EKS_CA_MAX = 32 * 1024, /* bytes of PEM */
};

typedef struct EksCluster {
        char endpoint[NAME_SIZE]; /* https://HOST[:PORT] */
        char service_cidr[WORD_SIZE];
        char ca_pem[EKS_CA_MAX + 1];
} EksCluster;

/* .data: an EksCluster. While it is being created, -EINPROGRESS with a message that completes "Waiting for ...". */
void eks_describe(Aws *aws, const char *name, Done done);
void eks_decode(const cJSON *reply, const char *name, Done done);

/* As much of DescribeCluster's reply as eks_decode() needs. */
cJSON *eks_encode(const EksCluster *cluster);

/* False if a value is not of its kind. */
bool eks_cluster_fill(EksCluster *ret, const char *endpoint, const char *ca_pem, const char *service_cidr);

/* A secret. Making it takes no call: the API server is the one that asks STS. */
char *eks_token(const Credentials *credentials, const Identity *identity, const char *cluster, usec_t now);
