Transform: AWS::Serverless-2016-10-31
Description: Large orders go from a bus to a queue, and a function prices them.

Parameters:
  MinimumQuantity:
    Type: Number
    Default: 10

Resources:
  Shop:
    Type: AWS::Events::EventBus
    Properties:
      Name: shop

  LargeOrders:
    Type: AWS::Events::Rule
    Properties:
      Name: large-orders
      EventBusName: !Ref Shop
      EventPattern: !Sub '{"detail": {"quantity": [{"numeric": [">=", ${MinimumQuantity}]}]}}'
      Targets:
        - Id: orders
          Arn: !GetAtt Orders.Arn
          InputPath: $.detail

  Orders:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: orders
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        maxReceiveCount: 5

  OrdersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Orders]
      PolicyDocument:
        Version: 2012-10-17
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Orders.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: !GetAtt LargeOrders.Arn

  DeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Retain

  Priced:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: priced

  Price:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.13
      Handler: app.handler
      CodeUri: price/
      Timeout: 20
      Environment:
        Variables:
          PRICED_URL: !Ref Priced
          UNIT_PRICE: 2.50
      Policies:
        - SQSSendMessagePolicy:
            QueueName: !GetAtt Priced.QueueName
      Events:
        Order:
          Type: SQS
          Properties:
            Queue: !GetAtt Orders.Arn

Outputs:
  PricedUrl:
    Value: !Ref Priced
