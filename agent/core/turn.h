#pragma once

/* The turn to join or leave the control plane, which the roster gives to one instance at a time. */

#include "core/task.h"

void turn_steer(Core *c);

/* If not, `why` completes "Waiting for ...". */
bool turn_is_free(const Core *c, const Roster *roster, const char *instance, char why[static REASON_SIZE]);

/* For a member that finds the roster empty, and is about to write it again. */
void turn_note_loss(const Core *c, Roster *roster);
