serve_shop
put_order
queuebridge clock advance 25h
echo '{"source": ["shop"]}' >pattern.json
echo '{"source": "till"}' >event.json
