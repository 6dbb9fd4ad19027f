"""What templates import once a trial has used `torch.compile`, so that no later one waits."""

import torch._dynamo
import torch._inductor.compile_fx  # noqa: F401
