# accelerate launch --config_file training/accelerate/one_gpu.yaml training/train.py ...
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_machines: 1
num_processes: 1
gpu_ids: all  # which leaves CUDA_VISIBLE_DEVICES as it is; a run takes the first
mixed_precision: "no"  # for bf16, pass --bf16 to train.py, so that the run's record has it
