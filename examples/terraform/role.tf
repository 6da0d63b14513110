data "aws_iam_policy_document" "trust" {
  statement {
    actions = ["sts:AssumeRole"]
    principals {
      type        = "Service"
      identifiers = [for service in ["events", "lambda", "pipes", "scheduler"] : "${service}.amazonaws.com"]
    }
  }
}

resource "aws_iam_role" "shop" {
  name               = "shop"
  assume_role_policy = data.aws_iam_policy_document.trust.json
  tags               = { team = "checkout" }
}

resource "aws_iam_role_policy" "events" {
  name = "events"
  role = aws_iam_role.shop.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "events:PutEvents", Resource = aws_cloudwatch_event_bus.shop.arn },
      { Effect = "Allow", Action = "events:InvokeApiDestination", Resource = aws_cloudwatch_event_api_destination.partner.arn },
    ]
  })
}

resource "aws_iam_policy" "ship" {
  name = "ship"
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = ["sqs:SendMessage"], Resource = aws_sqs_queue.shipments.arn }]
  })
}

resource "aws_iam_role_policy_attachment" "ship" {
  role       = aws_iam_role.shop.name
  policy_arn = aws_iam_policy.ship.arn
}

resource "aws_iam_role_policy_attachment" "read_queues" {
  role       = aws_iam_role.shop.name
  policy_arn = "arn:aws:iam::aws:policy/service-role/AWSLambdaSQSQueueExecutionRole"
}
