# Argo CD's health check for HelmCharts and HelmPipelines:
#   kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
data:
  resource.customizations.health.plugin-helm-chart.kloudlite.github.com_HelmChart: &script |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function is(name, value)
      return conditions[name] ~= nil and conditions[name].status == value
    end

    local ready = conditions.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "waiting for the operator"}
    end
    local message = ready.message or ready.reason
    if is("Stalled", "True") then
      return {status = "Degraded", message = message}
    end
    if ready.reason == "AwaitingApproval" or status.rolledBackTo or obj.spec.suspend then
      return {status = "Suspended", message = message}
    end
    if ready.status ~= "True" then
      return {status = ready.reason == "Suspended" and "Suspended" or "Progressing", message = message}
    end
    if is("Healthy", "False") then
      return {status = "Degraded", message = conditions.Healthy.message}
    end
    return {status = "Healthy", message = message}
  resource.customizations.health.plugin-helm-chart.kloudlite.github.com_HelmPipeline: *script
