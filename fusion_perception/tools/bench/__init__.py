"""What `bench` measures: latency, throughput and memory, a baseline, and the floor."""
