"""Sets up a moto server's account, turns its signature check on, and prints a credentials file."""

import json
import sys
import urllib.request

import boto3

url = sys.argv[1]
session = boto3.Session("setup", "setup", region_name="us-east-1")
ec2 = session.client("ec2", endpoint_url=url)
image = ec2.describe_images()["Images"][0]["ImageId"]
ec2.create_launch_template(LaunchTemplateName="slurm-gpu", LaunchTemplateData={"ImageId": image})

iam = session.client("iam", endpoint_url=url)
iam.create_user(UserName="broker")
statement = {"Effect": "Allow", "Action": ["ec2:*", "sts:AssumeRole"], "Resource": "*"}
policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
iam.put_user_policy(UserName="broker", PolicyName="ec2", PolicyDocument=policy)
trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}
trust_policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
iam.create_role(RoleName="broker", AssumeRolePolicyDocument=trust_policy)
iam.put_role_policy(RoleName="broker", PolicyName="ec2", PolicyDocument=policy)
key = iam.create_access_key(UserName="broker")["AccessKey"]

reset = urllib.request.Request(f"{url}/moto-api/reset-auth", b"0", {"Content-Type": "text/plain"})
urllib.request.urlopen(reset).close()
print("[default]")
print("aws_access_key_id =", key["AccessKeyId"])
print("aws_secret_access_key =", key["SecretAccessKey"])
