resource "aws_pipes_pipe" "paid" {
  name       = "paid"
  role_arn   = aws_iam_role.shop.arn
  source     = aws_sqs_queue.orders.arn
  target     = aws_sqs_queue.shipments.arn
  tags       = { team = "checkout" }
  depends_on = [aws_iam_role_policy_attachment.read_queues, aws_iam_role_policy_attachment.ship]

  source_parameters {
    filter_criteria {
      filter {
        pattern = jsonencode({ body = { paid = [true] } })
      }
    }
  }

  target_parameters {
    input_template = "{\"order\": <$.body.id>}"

    sqs_queue_parameters {
      message_group_id = "$.body.customer"
    }
  }
}

resource "aws_lambda_function" "ship" {
  function_name    = "ship"
  role             = aws_iam_role.shop.arn
  runtime          = "python3.13"
  handler          = "ship.handler"
  filename         = "${path.module}/ship.zip"
  source_code_hash = filebase64sha256("${path.module}/ship.zip")
  timeout          = 30
  tags             = { team = "checkout" }

  environment {
    variables = { CARRIER = "post" }
  }
}

resource "aws_lambda_event_source_mapping" "shipments" {
  event_source_arn        = aws_sqs_queue.shipments.arn
  function_name           = aws_lambda_function.ship.arn
  function_response_types = ["ReportBatchItemFailures"]
  tags                    = { team = "checkout" }
  depends_on              = [aws_iam_role_policy_attachment.read_queues]
}
