"""Reads the SQL of MySQL and MariaDB, without I/O. What is not understood exactly is reported as such."""
