from pathlib import Path

fake_gpu_path = Path(__file__).with_name("fake_gpu.py")
