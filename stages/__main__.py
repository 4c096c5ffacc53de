from .orchestration.runner.main import main

main()
