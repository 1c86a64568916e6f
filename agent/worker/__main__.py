"""Entry point of kfleet's measuring worker."""

from kfleet_worker.process.parent import main

main()
