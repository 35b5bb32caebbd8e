apiVersion: v2
name: sysevent-monitor
description: Watches ServiceNow's system-event queues from outside.
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.25.0-0"
