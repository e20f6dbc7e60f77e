"""The service on Kafka: a hub over topics, and workers that share the partitions."""
