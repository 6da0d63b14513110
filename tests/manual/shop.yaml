# The resources that the manual's pages speak of.
Resources:
  Orders:
    Type: AWS::SQS::Queue
    Properties: {QueueName: orders}
  DeadLetters:
    Type: AWS::SQS::Queue
    Properties: {QueueName: orders-dlq}
  Policy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Orders, !Ref DeadLetters]
      PolicyDocument:
        Statement:
          - {Effect: Allow, Principal: {Service: events.amazonaws.com}, Action: "sqs:SendMessage", Resource: "*"}
  AllOrders:
    Type: AWS::Events::Rule
    Properties:
      Name: orders
      EventPattern: {source: [shop]}
      Targets:
        - Id: ship
          Arn: arn:aws:lambda:us-east-1:000000000000:function:ship
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
  LargeOrders:
    Type: AWS::Events::Rule
    Properties:
      Name: large
      EventPattern: {detail: {total: [{numeric: [">", 100]}]}}
