touch queuebridge.toml
