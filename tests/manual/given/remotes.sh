cat >given.toml <<'END'
remotes = [{account = "123456789012", endpoint = "http://127.0.0.1:5000", access_key_id = "test", secret_access_key = "test"}]
END
queuebridge serve --config given.toml --function handle-order=http://127.0.0.1:9000/
