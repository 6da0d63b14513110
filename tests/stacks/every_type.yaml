# With Full=no, each resource keeps only the properties that it must have.
Parameters:
  Full: {Type: String, AllowedValues: ["yes", "no"]}
Conditions:
  Full: !Equals [!Ref Full, "yes"]
Mappings:
  Shared:
    Values: {Text: described}
Resources:
  Dead:
    Type: AWS::SQS::Queue
    Properties: {QueueName: dead}
  Source:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: source
      DelaySeconds: !If [Full, 1, &none !Ref AWS::NoValue]
      RedrivePolicy: !If [Full, {deadLetterTargetArn: !GetAtt Dead.Arn, maxReceiveCount: 5}, *none]
      Tags: &tags !If [Full, [{Key: team, Value: shop}], *none]
  Ordered:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: ordered.fifo
      FifoQueue: true
      ContentBasedDeduplication: !If [Full, true, *none]
  SourcePolicy:
    Type: AWS::SQS::QueueInlinePolicy
    Condition: Full
    Properties:
      Queue: !Ref Source
      PolicyDocument:
        Statement: [&statement {Effect: Allow, Principal: {AWS: "111111111111"}, Action: "sqs:*", Resource: "*"}]
  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: bus
      Description: &text !If [Full, !FindInMap [Shared, Values, Text], *none]
      DeadLetterConfig: !If [Full, {Arn: !GetAtt Dead.Arn}, *none]
      Policy: !If [Full, {Statement: [*statement]}, *none]
      Tags: *tags
  ByStatement:
    Type: AWS::Events::EventBusPolicy
    Condition: Full
    Properties: {EventBusName: !Ref Bus, StatementId: whole, Statement: *statement}
  ByPrincipal:
    Type: AWS::Events::EventBusPolicy
    Condition: Full
    Properties: {EventBusName: !Ref Bus, StatementId: short, Action: "events:PutEvents", Principal: 011111111111}
  Archive:
    Type: AWS::Events::Archive
    Properties:
      ArchiveName: archive
      SourceArn: !GetAtt Bus.Arn
      Description: *text
      EventPattern: !If [Full, {source: [shop]}, *none]
      RetentionDays: !If [Full, 3, *none]
  Connection:
    Type: AWS::Events::Connection
    Properties:
      Name: connection
      Description: *text
      AuthorizationType: API_KEY
      AuthParameters:
        ApiKeyAuthParameters: {ApiKeyName: key, ApiKeyValue: 12345}
        InvocationHttpParameters: !If [Full, {HeaderParameters: [{Key: a, Value: b}]}, *none]
  Destination:
    Type: AWS::Events::ApiDestination
    Properties:
      Name: destination
      Description: *text
      ConnectionArn: !GetAtt Connection.Arn
      HttpMethod: POST
      InvocationEndpoint: http://127.0.0.1:9/
      InvocationRateLimitPerSecond: !If [Full, 7, *none]
  Rule:
    Type: AWS::Events::Rule
    Properties:
      Name: rule
      Description: *text
      EventBusName: !GetAtt Bus.Arn
      EventPattern: {source: [shop]}
      State: !If [Full, DISABLED, *none]
      Tags: *tags
      Targets:
        - {Id: hook, Arn: !GetAtt Destination.Arn, RoleArn: !GetAtt Role.Arn, InputPath: !If [Full, $.detail, *none]}
        - !If [Full, {Id: log, Arn: !GetAtt Logs.Arn}, *none]
  Logs:
    Type: AWS::Logs::LogGroup
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: role
      Description: *text
      MaxSessionDuration: !If [Full, 7200, *none]
      AssumeRolePolicyDocument:
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: [events.amazonaws.com, lambda.amazonaws.com, pipes.amazonaws.com]}
      ManagedPolicyArns: !If [Full, ["arn:aws:iam::aws:policy/AWSLambda_FullAccess"], *none]
      Policies: !If [Full, [{PolicyName: own, PolicyDocument: &all {Statement: {Effect: Allow, Action: "*", Resource: "*"}}}], *none]
      Tags: *tags
  Inline:
    Type: AWS::IAM::RolePolicy
    Condition: Full
    Properties: {RoleName: !Ref Role, PolicyName: inline, PolicyDocument: *all}
  Reading:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      ManagedPolicyName: reading
      Roles: [!Ref Role]
      PolicyDocument:
        Statement: {Effect: Allow, Action: !If [Full, "*", "sqs:*"], Resource: "*"}
  Pipe:
    Type: AWS::Pipes::Pipe
    Properties:
      Name: pipe
      Description: *text
      DesiredState: !If [Full, STOPPED, *none]
      RoleArn: !GetAtt Role.Arn
      Source: !GetAtt Source.Arn
      SourceParameters: !If
        - Full
        - {FilterCriteria: {Filters: [{Pattern: {body: [x]}}]}, SqsQueueParameters: {BatchSize: "2"}}
        - *none
      Enrichment: !If [Full, !GetAtt Function.Arn, *none]
      EnrichmentParameters: !If [Full, {InputTemplate: <$.body>}, *none]
      Target: !GetAtt Bus.Arn
      TargetParameters: !If [Full, {InputTemplate: <$.body>, EventBridgeEventBusParameters: {Source: s}}, *none]
      Tags: !If [Full, {team: shop}, *none]
  Group:
    Type: AWS::Scheduler::ScheduleGroup
    Properties: {Name: group, Tags: *tags}
  Schedule:
    Type: AWS::Scheduler::Schedule
    Properties:
      Name: schedule
      GroupName: !Ref Group
      Description: *text
      EndDate: !If [Full, 2100-01-01, *none]
      ScheduleExpression: cron(0 0 1 1 ? 2099)
      FlexibleTimeWindow: {Mode: OFF}
      Target: {Arn: !GetAtt Dead.Arn, RoleArn: !GetAtt Role.Arn}
  Function:
    Type: AWS::Lambda::Function
    Properties:
      FunctionName: function
      Description: *text
      Role: !GetAtt Role.Arn
      Runtime: python3.13
      Handler: index.handler
      Code: {ZipFile: "def handler(event, context): return event"}
      Timeout: !If [Full, 9, *none]
      Environment: !If [Full, {Variables: {AA: 1}}, *none]
      DeadLetterConfig: !If [Full, {TargetArn: !GetAtt Dead.Arn}, *none]
      ReservedConcurrentExecutions: !If [Full, 4, *none]
      Tags: *tags
  Permission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !GetAtt Function.Arn
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !If [Full, !GetAtt Rule.Arn, *none]
  Retries:
    Type: AWS::Lambda::EventInvokeConfig
    Condition: Full
    Properties: {FunctionName: !Ref Function, Qualifier: $LATEST, MaximumRetryAttempts: 0}
  Mapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref Function
      EventSourceArn: !GetAtt Ordered.Arn
      BatchSize: !If [Full, 3, *none]
      Enabled: !If [Full, false, *none]
      FilterCriteria: !If [Full, {Filters: [{Pattern: '{"body": ["x"]}'}]}, *none]
      FunctionResponseTypes: !If [Full, [ReportBatchItemFailures], *none]
      Tags: *tags
