# One image for the head, the workers and the job. From the top of the repository:
#
#   docker build -f ray_jobs/Dockerfile -t IMAGE .
#
# PyTorch's wheels bring CUDA with them, so a node needs only NVIDIA's driver.
FROM python:3.14-slim

# KubeRay's probes call wget. The cluster launcher copies with rsync, and reaches workers by ssh.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

# The dependencies are gigabytes, so they get a layer that a change to the code leaves alone.
# boto3 is for the launcher's autoscaler. rayjob.yaml names the same Ray.
ARG RAY_VERSION=2.61.0
WORKDIR /opt/hdcnn-sweeps
COPY pyproject.toml ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >requirements.txt \
    && pip install --no-cache-dir --requirement requirements.txt "ray==${RAY_VERSION}" boto3
COPY . ./
RUN pip install --no-cache-dir --no-deps .

RUN useradd --create-home --uid 1000 --shell /bin/bash ray
USER 1000
ENV HOME=/home/ray
WORKDIR /home/ray
# Docker would make the folders of mounted files as root. Without the file, Ray asks cloud metadata
# addresses who hosts it, even with usage statistics off; the launcher replaces it with its own.
RUN mkdir .ray .mlflow && echo 'provider: {type: local}' >ray_bootstrap_config.yaml

# With statistics off, Ray would still report once that they are off.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    HF_HUB_DISABLE_TELEMETRY=1

# As in NVIDIA's own images: what its runtime is to mount, and where some clusters mount it.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

CMD ["bash"]
