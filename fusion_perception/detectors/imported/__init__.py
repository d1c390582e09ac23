"""What the architectures of other people's weights share: pillars in, and our fusion stages behind."""
