AllCops:
  NewCops: enable
  SuggestExtensions: false
  # Programs that get recorded run on every supported Ruby.
  TargetRubyVersion: 2.6
  Exclude:
    - 'build*/**/*'
    - '**/node_modules/**/*'

Layout/LineLength:
  Max: 110

Style/StringLiterals:
  EnforcedStyle: double_quotes

# A test reads best as one scenario from top to bottom.
Style/DocumentDynamicEvalDefinition:
  Exclude:
    - 'tests/**/*'

Metrics:
  Exclude:
    - 'tests/**/*'
