#pragma once

/* The file that the unit names in EnvironmentFile=, for when muster is not run by the unit. */

/* Sets those of its variables that are not set already. If it cannot be read, this only warns. */
void environment_load(void);
