- id: safe-deploy-review
  name: safe-deploy review
  description: Find silent safety faults in CloudFormation and SAM templates.
  entry: safe-deploy review --skip-non-templates
  language: python
  files: \.(json|ya?ml|template)$
  require_serial: true
