resource "aws_cloudwatch_event_bus" "shop" {
  name = "shop"
  tags = { team = "checkout" }
}

resource "aws_cloudwatch_event_archive" "shop" {
  name             = "shop"
  event_source_arn = aws_cloudwatch_event_bus.shop.arn
  retention_days   = 7
}

resource "aws_cloudwatch_event_rule" "orders" {
  name           = "orders"
  event_bus_name = aws_cloudwatch_event_bus.shop.name
  event_pattern  = jsonencode({ detail-type = ["order"] })
  tags           = { team = "checkout" }
}

resource "aws_cloudwatch_event_target" "queue" {
  event_bus_name = aws_cloudwatch_event_bus.shop.name
  rule           = aws_cloudwatch_event_rule.orders.name
  arn            = aws_sqs_queue.orders.arn
  input_path     = "$.detail"
}

resource "aws_cloudwatch_event_target" "partner" {
  event_bus_name = aws_cloudwatch_event_bus.shop.name
  rule           = aws_cloudwatch_event_rule.orders.name
  arn            = aws_cloudwatch_event_api_destination.partner.arn
  role_arn       = aws_iam_role.shop.arn

  input_transformer {
    input_paths    = { id = "$.detail.id" }
    input_template = "{\"order\": <id>}"
  }

  retry_policy {
    maximum_retry_attempts       = 3
    maximum_event_age_in_seconds = 3600
  }

  dead_letter_config {
    arn = aws_sqs_queue.dead_letters.arn
  }
}

resource "aws_cloudwatch_event_connection" "partner" {
  name               = "partner"
  authorization_type = "API_KEY"

  auth_parameters {
    api_key {
      key   = "x-api-key"
      value = "example"
    }
  }
}

resource "aws_cloudwatch_event_api_destination" "partner" {
  name                = "partner"
  connection_arn      = aws_cloudwatch_event_connection.partner.arn
  invocation_endpoint = var.webhook_url
  http_method         = "POST"
}

resource "aws_scheduler_schedule_group" "shop" {
  name = "shop"
  tags = { team = "checkout" }
}

resource "aws_scheduler_schedule" "standing_order" {
  name                = "standing-order"
  group_name          = aws_scheduler_schedule_group.shop.name
  schedule_expression = "cron(0 8 * * ? *)"

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = aws_cloudwatch_event_bus.shop.arn
    role_arn = aws_iam_role.shop.arn
    input    = jsonencode({ id = 0, customer = "canteen", paid = true })

    eventbridge_parameters {
      source      = "shop"
      detail_type = "order"
    }
  }
}
