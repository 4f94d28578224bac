load_from:
  - python_module:
      module_name: sync_project.definitions
      location_name: sync_project
