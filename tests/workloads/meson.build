# Programs with known behaviour, for the end-to-end tests to record.
