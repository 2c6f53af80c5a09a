"""rankbind --torch --visible own train_jax.py"""

import os

import jax

jax.distributed.initialize(
    f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}",
    num_processes=int(os.environ["WORLD_SIZE"]),
    process_id=int(os.environ["RANK"]),
    local_device_ids=[int(os.environ.get("RANKBIND_DEVICE", 0))],
)
own = jax.numpy.array([jax.process_index() + 1])
total = jax.pmap(lambda value: jax.lax.psum(value, "ranks"), axis_name="ranks")(own)
print(
    f"rank {jax.process_index()} of {jax.process_count()}: sum {total.addressable_data(0).item()}"
)
