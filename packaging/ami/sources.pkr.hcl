packer {
  required_plugins {
    amazon = {
      source  = "github.com/hashicorp/amazon"
      version = "~> 1.3"
    }
  }
}

source "amazon-ebs" "microk8s" {
  ami_name      = "muster-microk8s-${local.suffix}"
  region        = var.region
  subnet_id     = var.subnet_id
  instance_type = local.instance_type
  ssh_username  = "ubuntu"

  ssh_clear_authorized_keys                 = true
  temporary_security_group_source_public_ip = true

  source_ami_filter {
    filters     = { name = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-${var.architecture}-server-*" }
    owners      = [coalesce(var.source_owner, "099720109477")] # Canonical
    most_recent = true
  }

  metadata_options {
    http_endpoint = "enabled"
    http_tokens   = "required"
  }

  launch_block_device_mappings {
    device_name           = "/dev/sda1"
    volume_type           = "gp3"
    volume_size           = 20
    delete_on_termination = true
  }
}

source "amazon-ebs" "eks" {
  ami_name      = "muster-eks-${var.eks_variant}-${local.suffix}"
  region        = var.region
  subnet_id     = var.subnet_id
  instance_type = local.instance_type
  ssh_username  = "ec2-user"

  ssh_clear_authorized_keys                 = true
  temporary_security_group_source_public_ip = true

  source_ami_filter {
    filters     = { name = "amazon-eks-node-al2023-${local.machine}-${var.eks_variant}-${var.kubernetes_version}-v*" }
    owners      = [coalesce(var.source_owner, "amazon")]
    most_recent = true
  }

  metadata_options {
    http_endpoint = "enabled"
    http_tokens   = "required"
  }

  launch_block_device_mappings {
    device_name           = "/dev/xvda"
    volume_type           = "gp3"
    volume_size           = 20
    delete_on_termination = true
  }
}
