"""Each rank adds its number to a sum, which needs them all to have met."""

import torch
import torch.distributed as group

group.init_process_group("gloo")
total = torch.tensor([group.get_rank()])
group.all_reduce(total)
print(f"rank {group.get_rank()} of {group.get_world_size()} has the sum {total.item()}\n", end="")
