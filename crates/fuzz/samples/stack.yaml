%YAML 1.2
---
Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31]
Parameters:
  Names: {Type: CommaDelimitedList, Default: "red,green"}
  Token: {Type: String, NoEcho: true, Default: abc, AllowedPattern: "[a-z]+", MinLength: 1}
Conditions:
  Always: !Not [!Equals [1, 0x2]]
Globals:
  Function: {Runtime: nodejs22.x, Timeout: 010, Environment: {Variables: {STAGE: yes}}}
Resources:
  Fn::ForEach::Queues:
    - Name
    - !Ref Names
    - Queue&{Name}:
        Type: AWS::SQS::Queue
        Properties: &shared
          Tags: [{Key: name, Value: !Sub '${Name}-${AWS::Region}'}]
  Plain:
    Type: AWS::SQS::Queue
    Condition: Always
    Properties:
      <<: &base {DelaySeconds: 1_0}
      QueueName: !Select [0, !Split ["-", !Join ["-", [a, !!str 7]]]]
  Worker:
    Type: AWS::Serverless::Function
    Properties:
      Handler: index.handler
      InlineCode: |
        exports.handler = async () => 1;
      Description: >-
        folded
        "text\n"
      Events:
        Tick: {Type: Schedule, Properties: {Schedule: rate(5 minutes)}}
        Order: {Type: EventBridgeRule, Properties: {Pattern: {source: [shop]}}}
Outputs:
  Count: {Value: !Length [a, b], Export: {Name: !Base64 count}}
