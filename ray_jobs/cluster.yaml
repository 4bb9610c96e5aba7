# A cluster on AWS for Ray's launcher: `ray up ray_jobs/cluster.yaml`. Replace IMAGE, AMI and
# TRACKING_URL first; see docs/deployment.md.
cluster_name: hdsweep
auth_mode: token # `ray up` gives every node this machine's token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: IMAGE
  container_name: hdsweep
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_DEFAULT_REGION=us-west-2
    - --env MLFLOW_TRACKING_URI=TRACKING_URL
  worker_run_options:
    - --gpus all

# MLflow reads its user name and password from this file. Written here, they would be printed with
# the commands that start the nodes. S3 needs no key: each node has an instance profile.
file_mounts:
  ~/.mlflow/credentials: ~/.mlflow/credentials

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # the driver, the coordinator and the trials reserve none, and stages stay away
    node_config:
      InstanceType: m6i.xlarge
      ImageId: AMI # Ubuntu with Docker, NVIDIA's container toolkit, and a driver for the image's CUDA
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: AMI
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: ray-autoscaler-v1} # the launcher makes it, and gives it only to the head

# The image has everything. Left out, these would be Ray's defaults, which install packages.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
