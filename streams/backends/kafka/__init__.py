"""The service on Kafka: a backend over topics, and workers that share the partitions."""
