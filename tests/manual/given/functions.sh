mkdir -p resize target/release
echo 'def handler(event, context): return "done"' | tee app.py >resize/app.py
install /dev/null target/release/score
echo 'allow_function_uploads = true' >given.toml
queuebridge serve --config given.toml
