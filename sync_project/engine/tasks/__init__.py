"""A task is one source table feeding one target table. It reaches its sink only through here."""
