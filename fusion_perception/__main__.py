from fusion_perception.cli.main import main

main()
