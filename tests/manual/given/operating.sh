serve_shop
put_order
queuebridge clock advance 25h
