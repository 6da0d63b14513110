openssl req -x509 -subj /CN=localhost -newkey ed25519 -nodes -out chain.pem -keyout key.pem
cp chain.pem ca.pem
