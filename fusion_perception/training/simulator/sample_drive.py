"""The documented command for `simulator.sample_drive`: python -m fusion_perception.training.simulator.sample_drive"""

from fusion_perception.simulator.sample_drive import main

if __name__ == "__main__":
    main()
