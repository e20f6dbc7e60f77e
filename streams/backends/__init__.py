"""Where the ledger, the logs and the input live: in a scan, in one folder, or on Kafka."""
