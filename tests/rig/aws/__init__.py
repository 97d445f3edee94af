"""AWS on loopback: moto where it is faithful, and our own services where it is not."""
