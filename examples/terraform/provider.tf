terraform {
  required_providers {
    aws = {
      source  = "registry.terraform.io/hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

variable "endpoint" {
  description = "Where queuebridge listens"
  default     = "http://127.0.0.1:4566"
}

variable "webhook_url" {
  description = "Where the partner takes orders"
  default     = "http://127.0.0.1:9000/webhook"
}

# The keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
provider "aws" {
  region                  = "us-east-1"
  skip_metadata_api_check = true

  endpoints {
    events    = var.endpoint
    iam       = var.endpoint
    lambda    = var.endpoint
    pipes     = var.endpoint
    scheduler = var.endpoint
    sqs       = var.endpoint
    sts       = var.endpoint
  }

  default_tags {
    tags = { project = "shop" }
  }
}
