# What the example leaves out: each resource with the fewest settings and with many, and the data sources.

locals {
  anything = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "*", Resource = "*" }] })
}

data "aws_caller_identity" "me" {}

resource "aws_sqs_queue" "least" {}

resource "aws_sqs_queue" "most" {
  name_prefix                       = "most"
  fifo_queue                        = true
  deduplication_scope               = "messageGroup"
  fifo_throughput_limit             = "perMessageGroupId"
  delay_seconds                     = 5
  max_message_size                  = 2048
  kms_master_key_id                 = "alias/aws/sqs"
  kms_data_key_reuse_period_seconds = 600
  redrive_allow_policy              = jsonencode({ redrivePermission = "denyAll" })
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { AWS = "111122223333" }, Action = ["sqs:SendMessage"], Resource = "*" }]
  })
}

resource "aws_sqs_queue" "source" {
  name                    = "source"
  sqs_managed_sse_enabled = false
  redrive_policy          = jsonencode({ deadLetterTargetArn = aws_sqs_queue.least.arn, maxReceiveCount = 5 })
}

resource "aws_iam_role" "most" {
  name_prefix           = "most"
  path                  = "/service-role/"
  description           = "first"
  max_session_duration  = 7200
  force_detach_policies = true
  managed_policy_arns   = [aws_iam_policy.most.arn, data.aws_iam_policy.managed.arn]
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = ["pipes.amazonaws.com", "lambda.amazonaws.com", "scheduler.amazonaws.com", "events.amazonaws.com"] }
      Condition = { StringEquals = { "aws:SourceAccount" = data.aws_caller_identity.me.account_id } }
    }]
  })

  inline_policy {
    name   = "inline"
    policy = local.anything
  }
}

resource "aws_iam_policy" "most" {
  path        = "/shop/"
  description = "Everything"
  policy      = local.anything
}

resource "aws_cloudwatch_event_bus" "most" {
  name        = "most"
  description = "first"
}

resource "aws_cloudwatch_event_bus" "with_dead_letters" {
  name = "with-dead-letters"

  dead_letter_config { arn = "arn:aws:sqs:us-east-1:000000000000:first" }
}

resource "aws_cloudwatch_event_bus_policy" "most" {
  event_bus_name = aws_cloudwatch_event_bus.most.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "partner"
      Effect    = "Allow"
      Principal = { AWS = "arn:aws:iam::111122223333:root" }
      Action    = "events:PutEvents"
      Resource  = aws_cloudwatch_event_bus.most.arn
    }]
  })
}

resource "aws_cloudwatch_event_permission" "account" {
  principal    = "111122223333"
  statement_id = "account"
}

resource "aws_cloudwatch_event_permission" "organization" {
  principal    = "*"
  statement_id = "organization"

  condition {
    key   = "aws:PrincipalOrgID"
    type  = "StringEquals"
    value = "o-1234567890"
  }
}

resource "aws_cloudwatch_event_archive" "most" {
  name             = "most"
  description      = "first events"
  event_source_arn = aws_cloudwatch_event_bus.most.arn
  event_pattern    = jsonencode({ source = ["first"] })
}

resource "aws_cloudwatch_event_rule" "scheduled" {
  description         = "first"
  schedule_expression = "rate(1 day)"
  state               = "DISABLED"
  role_arn            = aws_iam_role.most.arn
}

resource "aws_cloudwatch_event_rule" "by_bus_arn" {
  event_bus_name = aws_cloudwatch_event_bus.most.arn
  event_pattern  = jsonencode({ source = ["first"], detail = { total = [{ numeric = [">", 0] }] } })
}

resource "aws_cloudwatch_event_target" "fifo" {
  rule  = aws_cloudwatch_event_rule.scheduled.name
  arn   = aws_sqs_queue.most.arn
  input = jsonencode("first")

  sqs_target {
    message_group_id = "first"
  }
}

resource "aws_cloudwatch_event_target" "function" {
  event_bus_name = aws_cloudwatch_event_bus.most.arn
  rule           = aws_cloudwatch_event_rule.by_bus_arn.name
  arn            = aws_lambda_function.least.arn

  retry_policy {
    maximum_retry_attempts       = 0
    maximum_event_age_in_seconds = 60
  }
}

resource "aws_cloudwatch_event_target" "http" {
  rule     = aws_cloudwatch_event_rule.scheduled.name
  arn      = aws_cloudwatch_event_api_destination.most.arn
  role_arn = aws_iam_role.most.arn

  http_target {
    path_parameter_values   = ["first"]
    header_parameters       = { x-kind = "first" }
    query_string_parameters = { kind = "first" }
  }
}

resource "aws_cloudwatch_event_target" "log_group" {
  rule = aws_cloudwatch_event_rule.scheduled.name
  arn  = "arn:aws:logs:us-east-1:000000000000:log-group:/aws/events/shop"
}

resource "aws_cloudwatch_event_connection" "basic" {
  name               = "basic"
  description        = "first connection"
  authorization_type = "BASIC"

  auth_parameters {
    basic {
      username = "first"
      password = "first"
    }

    invocation_http_parameters {
      header {
        key             = "x-secret"
        value           = "first"
        is_value_secret = true
      }
      query_string {
        key   = "kind"
        value = "first"
      }
      body {
        key   = "kind"
        value = "first"
      }
    }
  }
}

resource "aws_cloudwatch_event_connection" "oauth" {
  name               = "oauth"
  authorization_type = "OAUTH_CLIENT_CREDENTIALS"

  auth_parameters {
    oauth {
      authorization_endpoint = var.webhook_url
      http_method            = "POST"

      client_parameters {
        client_id     = "first"
        client_secret = "first"
      }

      oauth_http_parameters {
        body {
          key   = "grant_type"
          value = "client_credentials"
        }
      }
    }
  }
}

resource "aws_cloudwatch_event_api_destination" "most" {
  name                             = "most"
  description                      = "first destination"
  connection_arn                   = aws_cloudwatch_event_connection.basic.arn
  invocation_endpoint              = "${var.webhook_url}/*"
  http_method                      = "PUT"
  invocation_rate_limit_per_second = 20
}

resource "aws_scheduler_schedule" "least" {
  schedule_expression = "rate(1 day)"

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = aws_lambda_function.least.arn
    role_arn = aws_iam_role.most.arn
  }
}

resource "aws_scheduler_schedule" "most" {
  description                  = "first"
  state                        = "DISABLED"
  schedule_expression          = "cron(0 8 * * ? *)"
  schedule_expression_timezone = "Europe/Paris"
  start_date                   = "2100-01-01T00:00:00Z"
  end_date                     = "2101-01-01T00:00:00Z"
  action_after_completion      = "DELETE"

  flexible_time_window {
    mode                      = "FLEXIBLE"
    maximum_window_in_minutes = 5
  }

  target {
    arn      = aws_sqs_queue.most.arn
    role_arn = aws_iam_role.most.arn
    input    = "first"

    sqs_parameters {
      message_group_id = "first"
    }
    retry_policy {
      maximum_retry_attempts = 0
    }
    dead_letter_config {
      arn = aws_sqs_queue.least.arn
    }
  }
}

resource "aws_pipes_pipe" "least" {
  role_arn = aws_iam_role.most.arn
  source   = aws_sqs_queue.least.arn
  target   = aws_lambda_function.least.arn
}

resource "aws_pipes_pipe" "empty_block" {
  description = "first"
  role_arn    = aws_iam_role.most.arn
  source      = aws_sqs_queue.least.arn
  target      = aws_lambda_function.least.arn

  source_parameters {}
}

resource "aws_pipes_pipe" "most" {
  desired_state = "STOPPED"
  role_arn      = aws_iam_role.most.arn
  source        = aws_sqs_queue.source.arn
  enrichment    = aws_cloudwatch_event_api_destination.most.arn
  target        = aws_cloudwatch_event_bus.most.arn

  source_parameters {
    sqs_queue_parameters {
      batch_size = 1
    }
    filter_criteria {
      filter {
        pattern = jsonencode({ body = ["first"] })
      }
    }
  }

  enrichment_parameters {
    input_template = "first"
    http_parameters {
      path_parameter_values = ["first"]
      header_parameters     = { x-kind = "first" }
    }
  }

  target_parameters {
    eventbridge_event_bus_parameters {
      source      = "first"
      detail_type = "order"
    }
  }

  log_configuration {
    level                  = "TRACE"
    include_execution_data = ["ALL"]
    cloudwatch_logs_log_destination {
      log_group_arn = "arn:aws:logs:us-east-1:000000000000:log-group:first"
    }
  }
}

resource "aws_lambda_function" "least" {
  function_name = "least"
  role          = aws_iam_role.most.arn
  runtime       = "python3.13"
  handler       = "ship.handler"
  filename      = "ship.zip"
}

resource "aws_lambda_function" "most" {
  function_name                  = "most"
  description                    = "first"
  role                           = aws_iam_role.most.arn
  runtime                        = "python3.13"
  handler                        = "ship.handler"
  filename                       = "ship.zip"
  architectures                  = ["arm64"]
  memory_size                    = 256
  reserved_concurrent_executions = 5

  dead_letter_config {
    target_arn = aws_sqs_queue.least.arn
  }
  ephemeral_storage {
    size = 1024
  }
  logging_config {
    log_format = "JSON"
  }
  tracing_config {
    mode = "Active"
  }
  vpc_config {
    subnet_ids         = ["subnet-0123456789abcdef0"]
    security_group_ids = ["sg-0123456789abcdef0"]
  }
}

resource "aws_lambda_permission" "rule" {
  action         = "lambda:InvokeFunction"
  function_name  = aws_lambda_function.least.function_name
  principal      = "events.amazonaws.com"
  source_arn     = aws_cloudwatch_event_rule.by_bus_arn.arn
  source_account = data.aws_caller_identity.me.account_id
}

resource "aws_lambda_permission" "account" {
  action        = "lambda:InvokeFunction"
  function_name = aws_lambda_function.least.arn
  principal     = "arn:aws:iam::111122223333:root"
}

resource "aws_lambda_function_event_invoke_config" "most" {
  function_name                = aws_lambda_function.most.function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 60

  destination_config {
    on_failure {
      destination = aws_sqs_queue.least.arn
    }
  }
}

resource "aws_lambda_event_source_mapping" "most" {
  event_source_arn                   = aws_sqs_queue.source.arn
  function_name                      = aws_lambda_function.most.function_name
  enabled                            = false
  batch_size                         = 100
  maximum_batching_window_in_seconds = 5

  scaling_config {
    maximum_concurrency = 2
  }
  filter_criteria {
    filter {
      pattern = jsonencode({ body = ["first"] })
    }
  }
}

data "aws_iam_policy" "managed" {
  name = "AWSLambdaBasicExecutionRole"
}

data "aws_iam_role" "most" {
  name = aws_iam_role.most.name
}

data "aws_sqs_queues" "most" {
  queue_name_prefix = aws_sqs_queue.most.name
}

data "aws_cloudwatch_event_bus" "most" {
  name = aws_cloudwatch_event_bus.most.id
}

data "aws_cloudwatch_event_buses" "most" {
  name_prefix = aws_cloudwatch_event_bus.most.id
}

data "aws_cloudwatch_event_connection" "basic" {
  name = aws_cloudwatch_event_connection.basic.id
}

data "aws_lambda_function" "most" {
  function_name = aws_lambda_function.most.id
}
