queuebridge serve
touch audit.py
